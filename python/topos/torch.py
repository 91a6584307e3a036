"""Topos for PyTorch. `torch.compile(model, backend="topos")` needs no import of this."""

from topos._src.core.names import publish as _publish
from topos._src.torch.export import export as export

_publish(globals())
