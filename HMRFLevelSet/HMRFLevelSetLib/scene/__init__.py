"""Works on the scene, for the panel, the effects and scripts. It makes no widgets."""
