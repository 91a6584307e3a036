configure_file(lit/lit.site.cfg.py.in lit/lit.site.cfg.py @ONLY)
configure_file(integration/support/settings.json.in settings.json @ONLY)

add_subdirectory(fuzz)
add_subdirectory(unit)
