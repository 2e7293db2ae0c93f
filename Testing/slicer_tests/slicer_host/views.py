"""Slice and 3D views, drawn offscreen by Slicer's own displayable managers."""

import slicer
import vtk
from vtk.util import numpy_support


def _render(host, node, managers, size, renderer):
    window = vtk.vtkRenderWindow()
    window.SetOffScreenRendering(True)
    window.SetSize(size, size)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    group = slicer.vtkMRMLDisplayableManagerGroup()
    group.SetRenderer(renderer)
    for manager in managers:
        manager.SetMRMLApplicationLogic(host.application_logic)
        manager.SetMRMLScene(slicer.mrmlScene)
        group.AddDisplayableManager(manager)
    group.SetMRMLDisplayableNode(node)
    renderer.ResetCamera()
    renderer.GetActiveCamera().Zoom(1.25)
    window.Render()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(window)
    grab.ReadFrontBufferOff()
    grab.Update()
    group.SetMRMLDisplayableNode(None)
    return numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(size, size, 3)[::-1].copy()


def slice_view(host, volume, size=320, orientation="Axial"):
    """RGB pixels of the volume with every visible segmentation over it."""
    logic = slicer.vtkMRMLSliceLogic()
    logic.SetMRMLApplicationLogic(host.application_logic)
    logic.SetMRMLScene(slicer.mrmlScene)
    node = logic.AddSliceNode(slicer.mrmlScene.GenerateUniqueName("View"))
    node.SetOrientation(orientation)
    logic.ResizeSliceNode(size, size)
    volume.CreateDefaultDisplayNodes()
    logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
    logic.FitSliceToAll()
    logic.SnapSliceOffsetToIJK()
    mapper, image = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetInputConnection(logic.GetImageDataConnection())
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    image.SetMapper(mapper)
    renderer = vtk.vtkRenderer()
    renderer.AddViewProp(image)
    pixels = _render(host, node, [slicer.vtkMRMLSegmentationsDisplayableManager2D()], size, renderer)
    logic.SetMRMLScene(None)
    return pixels


def three_d_view(host, size=320):
    renderer = vtk.vtkRenderer()
    renderer.SetBackground(0.76, 0.76, 0.91)
    renderer.GetActiveCamera().SetPosition(0.6, 1, 0.8)
    renderer.GetActiveCamera().SetViewUp(0, 0, 1)
    managers = slicer.vtkMRMLSegmentationsDisplayableManager3D(), slicer.vtkMRMLModelDisplayableManager()
    return _render(host, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLViewNode"), managers, size, renderer)
