"""What tests share. Importing it hides the programs that would keep this machine awake."""

import os

os.environ["PATH"] = os.pathsep.join([os.path.join(__path__[0], "bin"), os.environ["PATH"]])
