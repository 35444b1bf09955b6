"""Prints where a built-in component's program is, building it if need be: `python -m … kueue[=VERSION]`."""

import sys

from pytest_rayk8s.host import golang
from pytest_rayk8s.stacks.catalog import component_named

for argument in sys.argv[1:]:
    name, _, version = argument.partition("=")
    component = component_named(name)
    version = version or component.version
    golang.module_config(component.module, version)
    print(golang.build(component.module, version, component.package, "linux"))
