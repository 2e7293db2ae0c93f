import sys

import pytest
import slicer
from scenes import MODULE, add_volume, small_phantom
from slicer_host import Host, unwrap

# The test modules import HMRFLevelSetLib, which needs the host in place. Loading the module's file alone is what
# dropping the checkout on Slicer does, so the first task has to load the CLI.
HOST = Host()
HOST.load_file(MODULE / "HMRFLevelSet.py")


def pytest_unconfigure():
    HOST.__exit__()


@pytest.fixture(autouse=True)
def host(monkeypatch):
    """An empty scene. Afterwards no slot may have raised, and no error or temporary file may be left."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    yield HOST
    slicer.mrmlScene.Clear()
    HOST.wait_until(lambda: not any(HOST.temporary.iterdir()), seconds=20)
    logged, HOST.errors = HOST.errors, []
    if raised:
        raise raised[0]
    assert not logged


@pytest.fixture
def phantom():
    return small_phantom()


@pytest.fixture
def volume(phantom):
    """Oblique, left-handed, and with uneven spacing."""
    return add_volume(phantom.scan)


@pytest.fixture
def logic():
    return sys.modules["HMRFLevelSet"].HMRFLevelSetLogic()


@pytest.fixture(scope="session")
def module_widget():
    widget = HOST.open_module("HMRFLevelSet")
    yield widget
    widget.cleanup()


@pytest.fixture
def general(panel):
    """The user has chosen that preset, so that a test does not depend on what is suggested for its phantom."""
    panel.parameters.usePreset("general")


@pytest.fixture
def panel(module_widget):
    """One widget serves all the tests, as it serves scene after scene in the application."""
    module_widget.parent.enter()
    unwrap(module_widget.parent).resize(440, 1800)
    ui = module_widget.panel.ui
    ui.outputsSection.collapsed = ui.advancedSection.collapsed = True
    yield module_widget.panel
    module_widget.parent.exit()
