file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.py)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
list(FILTER resources EXCLUDE REGEX "(^|/)([.]|__pycache__/|CMakeLists[.]txt$|py[.]typed$)|[.]py$")
list(REMOVE_ITEM resources HMRFLevelSetCLI.xml)
list(REMOVE_ITEM scripts HMRFLevelSetCLI.py)

slicerMacroBuildScriptedModule(
  NAME HMRFLevelSet
  SCRIPTS ${scripts}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )

SlicerMacroBuildScriptedCLI(NAME HMRFLevelSetCLI)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT HMRFLevelSet.py)
endif()
