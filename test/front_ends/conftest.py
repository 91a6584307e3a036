"""Sets the paths as docs/guide/front-ends.md tells a user to."""

import os
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
EXAMPLES = str(HERE.parents[1] / "examples/front_ends")

sys.path += [str(HERE), EXAMPLES]
os.environ["PYTHONPATH"] = EXAMPLES
os.environ["PATH"] = os.pathsep.join(
    [EXAMPLES, str(Path(sys.executable).parent), os.environ["PATH"]]
)
# PyTorch warns of its own code when it exports, and a session's output has to match the guide.
os.environ["PYTHONWARNINGS"] = "ignore::FutureWarning"
