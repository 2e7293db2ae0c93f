"""The controls for settings and outputs. Only those that apply to the preset and the method show."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from HMRFLevelSetLogic.settings import PARAMETERS

from ..scene.parameters import Parameters
from ..scene.request import OUTPUTS
from ..scene.wording import translated
from .editors import Slider, editorFor

# The form leaves these rows free.
_INPUT_ROWS = {"classes": 3, "bone_sensitivity": 4}


class SettingsSection:
    def __init__(self, ui: Any, setter: Callable[[str], Callable[[Any], None]], onOutputs: Callable[[], None]) -> None:
        self.ui = ui
        self.editors = {
            name: (Slider if name == "bone_sensitivity" else editorFor)(each, setter(name))
            for name, each in PARAMETERS.items()
        }
        for row, (name, editor) in enumerate(self.editors.items()):
            grid = (ui.inputsSection if name in _INPUT_ROWS else ui.settingsFrame).layout()
            grid.addWidget(editor.label, _INPUT_ROWS.get(name, row), 0)
            grid.addWidget(editor.widget, _INPUT_ROWS.get(name, row), 1)
        ui.settingsFrame.layout().setColumnStretch(1, 1)

        self.outputBoxes = {name: qt.QCheckBox(translated(each.title)) for name, each in OUTPUTS.items()}
        for name, box in self.outputBoxes.items():
            box.toolTip = translated(OUTPUTS[name].help)
            box.connect("toggled(bool)", onOutputs)
            ui.outputBoxesFrame.layout().addWidget(box)

    def tickedOutputs(self) -> list[str]:
        return [name for name, box in self.outputBoxes.items() if box.checked]

    def show(self, parameters: Parameters) -> None:
        ui, values, options = self.ui, parameters.values(), parameters.options()
        for name, editor in self.editors.items():
            editor.label.visible = editor.widget.visible = parameters.applies(name)
            editor.show(values[name])
        ui.startLabel.visible = ui.startSelector.visible = parameters.applies("start")
        ui.steeringGroupBox.visible = ui.channelsLabel.visible = ui.channelsSelector.visible = parameters.steerable

        # Seeds left over from another scan would otherwise steer this one unseen.
        titles = {"seeds": _("seeds"), "start": _("start labels"), "priors": _("priors")}
        used = ", ".join(title for role, title in titles.items() if options.get(role))
        ui.advancedSection.text = _("Advanced (using {inputs})").format(inputs=used) if used else _("Advanced")

        offered = parameters.offeredOutputs()
        for name, box in self.outputBoxes.items():
            box.visible, box.checked = name in offered, name in parameters.outputs
