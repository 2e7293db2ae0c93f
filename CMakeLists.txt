cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(HMRFLevelSet)

# PLACEHOLDERS: the project has no public address yet. See docs/publishing.md.
# The Extensions Index reads these lines as text, so the values must stay literal.
set(EXTENSION_HOMEPAGE "https://placeholder.invalid/SlicerHMRFLevelSet")
set(EXTENSION_ICONURL "https://placeholder.invalid/SlicerHMRFLevelSet/Resources/HMRFLevelSet.png")
set(EXTENSION_SCREENSHOTURLS "https://placeholder.invalid/SlicerHMRFLevelSet/Resources/slicer-views.png")

set(EXTENSION_CONTRIBUTORS "The HMRFLevelSet contributors")
set(EXTENSION_DESCRIPTION "Segments CT and MRI volumes into tissues or materials without training, corrects shading, and snaps rough segments to the image. Research software, not a medical device.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(HMRFLevelSet)
add_subdirectory(HMRFLevelSetLogic)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
