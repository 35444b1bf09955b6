"""Prints where a built-in component's program is, building it if need be: `python -m … kueue[=VERSION]`."""

import sys
from dataclasses import replace

from pytest_rayk8s.host import golang
from pytest_rayk8s.stacks.catalog import component_named
from pytest_rayk8s.stacks.render import source_root

for argument in sys.argv[1:]:
    name, _, version = argument.partition("=")
    component = component_named(name)
    version = version or component.version
    source_root(replace(component, version=version), None, prefer_module=True)
    print(golang.build(component.module, version, component.package, "linux"))
