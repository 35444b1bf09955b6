"""Prints where a built-in component's program is, building it if need be: `python -m … kueue`."""

import sys

from pytest_rayk8s.host import golang
from pytest_rayk8s.stacks.catalog import component_named

for component in map(component_named, sys.argv[1:]):
    golang.module_config(component.module, component.version)
    print(golang.build(component.module, component.version, component.package, "linux"))
