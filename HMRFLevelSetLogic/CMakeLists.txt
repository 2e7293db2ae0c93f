file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.py)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
list(FILTER resources EXCLUDE REGEX "(^|/)([.]|__pycache__/|CMakeLists[.]txt$|py[.]typed$)|[.]py$")

# WITH_SUBDIR keeps the package's folder, beside the module, where the module and the CLI both import it.
slicerMacroBuildScriptedModule(
  NAME HMRFLevelSetLogic
  SCRIPTS ${scripts}
  RESOURCES ${resources}
  WITH_SUBDIR
  )
