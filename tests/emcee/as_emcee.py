"""A pytest plugin that makes `import emcee` give our layer, for a process of its own."""

import sys

import mhkernels.emcee

for name, module in list(sys.modules.items()):
    if name.split(".")[:2] == mhkernels.emcee.__name__.split("."):
        sys.modules[name.removeprefix("mhkernels.")] = module
