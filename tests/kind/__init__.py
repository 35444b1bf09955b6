from pytest_rayk8s.providers.kind.engine import find_engine


def containers_of(name):
    return find_engine().run("ps", "--all", "--quiet", "--filter", f"name={name}").stdout.split()
