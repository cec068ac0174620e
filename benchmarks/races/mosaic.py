"""Imports Mosaic Streaming without its vision datasets, which the races do not use.

They import torchvision, whose usual wheel does not load beside PyTorch's CPU build.
"""

import importlib
import sys
from types import ModuleType

sys.modules["streaming.vision"] = ModuleType("streaming.vision")
streaming = importlib.import_module("streaming")
