configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
configure_file(support/settings.json.in settings.json @ONLY)

add_subdirectory(fuzz)
add_subdirectory(unit)
