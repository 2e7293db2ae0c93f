from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from exact_results import MIRRORED, TURNED, alone, distances, exact_result, most_voxels, on_disk, use_small_blocks
from scipy import ndimage
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkDoubleArray
from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance
from vtkmodules.vtkIOGeometry import vtkSTLReader
from vtkmodules.vtkIOPLY import vtkPLYReader

from HMRFLevelSetLogic import Cancelled, InputError, Settings, phantoms, surface, write_points, write_surface
from HMRFLevelSetLogic.files.meshes import write_mesh
from HMRFLevelSetLogic.measure.mesh import Mesh
from HMRFLevelSetLogic.measure.surfaces import surface_of

CENTRE, RADIUS = (11.3, 12.1, 13.6), 8.4
BALL = distances((24, 25, 27), phantoms.ball(CENTRE, RADIUS))


def blobs(seed, smoothing):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(13, 16, 15)), smoothing)
    return values / values.std()


def assert_closed_manifold(mesh):
    """Each edge is run once in each direction, and the triangles round each vertex form one ring."""
    corners = [(a, b, c) for row in mesh.triangles.tolist() for a, b, c in (row, row[1:] + row[:1], row[2:] + row[:2])]
    following = {(a, b): c for a, b, c in corners}
    assert len(following) == len(corners)
    assert all((b, a) in following for a, b in following)
    valence = Counter(a for a, _ in following)
    assert len(valence) == len(mesh.vertices) == len(np.unique(mesh.vertices.astype(np.float32), axis=0))
    for a, start in dict(following.keys()).items():
        ring = [start]
        while following[a, ring[-1]] != start:
            ring.append(following[a, ring[-1]])
        assert len(ring) == valence[a] >= 3


def read(path):
    reader = vtkSTLReader() if path.suffix.lower() == ".stl" else vtkPLYReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def furthest(mesh, other):
    """From points all over one mesh's triangles to the other mesh, by VTK."""
    weights = np.vstack([np.eye(3)[:1], np.random.default_rng(0).dirichlet([0.5] * 3, 5)])
    points = np.einsum("sj,tjk->stk", weights, mesh.vertices[mesh.triangles]).reshape(-1, 3)
    distance, found = vtkImplicitPolyDataDistance(), vtkDoubleArray()
    distance.SetInput(other.to_vtk())
    distance.FunctionValue(numpy_to_vtk(points), found)
    return np.abs(vtk_to_numpy(found)).max()


@pytest.mark.parametrize("direction", [tuple(np.eye(3).ravel()), TURNED, MIRRORED])
def test_a_ball_lands_in_its_place_and_faces_outward_whatever_the_axes(direction):
    result = exact_result(BALL, spacing=(1.5, 0.7, 0.5), origin=(10, -20, 30), direction=direction)
    mesh = surface(result, 2)
    indices = (mesh.vertices - (10, -20, 30)) @ np.reshape(direction, (3, 3)) / (0.5, 0.7, 1.5)
    assert np.abs(np.linalg.norm(indices - CENTRE[::-1], axis=1) - RADIUS).max() < 0.025
    assert mesh.volume() == pytest.approx(4 / 3 * np.pi * RADIUS**3 * 0.525, rel=0.015)
    assert (np.sum(mesh.normals() * (mesh.vertices - mesh.vertices.mean(axis=0)), axis=1) > 0).all()


@pytest.mark.parametrize("smoothing", [0, 1])
@pytest.mark.parametrize("label", [1, 2])
def test_any_shape_is_closed_and_manifold_at_the_edge_and_the_mask(label, smoothing):
    assert_closed_manifold(surface(exact_result(blobs(1, smoothing), mask=blobs(2, 2) < 1), label))


@pytest.mark.parametrize("shape", [(6, 7, 8), (1, 7, 8)])
def test_a_part_ends_at_the_faces_of_its_last_voxels(shape):
    vertices = surface(exact_result(np.full(shape, -2.0), mask=np.arange(8) < 5), 2).vertices
    assert vertices.min(axis=0).tolist() == [-0.5] * 3
    assert vertices.max(axis=0).tolist() == [4.5, 6.5, shape[0] - 0.5]


def test_blocks_join_into_the_same_surface_and_points(monkeypatch, tmp_path):
    distance = blobs(3, 1)
    distance[4:9] = 2  # some blocks are empty
    result = exact_result(distance, direction=TURNED)
    whole = surface(result, 2)
    use_small_blocks(monkeypatch)
    streamed = on_disk(result)
    joined = surface(streamed, 2)
    assert_closed_manifold(joined)
    assert sorted(joined.vertices[joined.triangles].tolist()) == sorted(whole.vertices[whole.triangles].tolist())
    assert write_points(tmp_path / "points.ply", streamed, 2)
    cloud = read(tmp_path / "points.ply")
    apart, vertex = KDTree(joined.vertices).query(vtk_to_numpy(cloud.GetPoints().GetData()))
    assert apart.max() < 1e-5
    assert sorted(vertex) == list(range(len(joined.vertices)))
    assert np.allclose(vtk_to_numpy(cloud.GetPointData().GetNormals()), joined.normals()[vertex], atol=1e-5)
    assert most_voxels(streamed) <= 1000


@pytest.mark.parametrize("name", ["part.ply", "part.STL"])
def test_files_hold_the_surface_and_say_that_it_is_in_lps(name, monkeypatch, tmp_path):
    use_small_blocks(monkeypatch)
    result = exact_result(BALL, origin=(100, 0, -50), direction=MIRRORED)
    assert write_surface(tmp_path / name, result, "class 2")
    data, expected = read(tmp_path / name), surface(result, 2)
    triangles = vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    stored = Mesh(vtk_to_numpy(data.GetPoints().GetData()), triangles)
    assert_closed_manifold(stored)
    assert np.allclose(stored.vertices[stored.triangles], expected.vertices[expected.triangles], atol=1e-4)
    assert b"SPACE=LPS" in (tmp_path / name).read_bytes()[:80]
    assert [each.name for each in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("distance", "tolerance"), [(BALL, 0.15), (blobs(4, 1.2), 0.3), (blobs(5, 0)[:8], 50)])
def test_decimation_keeps_its_tolerance_both_ways_and_the_topology(distance, tolerance, streamed, monkeypatch):
    if streamed:
        use_small_blocks(monkeypatch)
    result = exact_result(distance, spacing=(1.2, 0.8, 0.8))
    full, light = surface(result, 2), surface(result, 2, tolerance=tolerance)
    assert_closed_manifold(light)
    assert len(light.triangles) < 0.9 * len(full.triangles)
    assert 2 * len(light.vertices) - len(light.triangles) == 2 * len(full.vertices) - len(full.triangles)
    assert max(furthest(full, light), furthest(light, full)) <= tolerance


def test_decimation_takes_most_triangles_off_flat_faces():
    result = exact_result(distances((40,) * 3, phantoms.box((19.3, 19.6, 20.2), (30, 31, 32))))
    assert len(surface(result, 2, tolerance=0.01).triangles) < 0.15 * len(surface(result, 2).triangles)


def test_threads_change_nothing(monkeypatch):
    use_small_blocks(monkeypatch)
    one, three = (surface(exact_result(BALL), 2, tolerance=0.1, threads=threads) for threads in (1, 3))
    assert all(map(np.array_equal, one, three))


def test_a_saved_bone_model_is_light_unless_the_full_one_is_asked_for(tmp_path):
    def triangles(result, **options):
        write_surface(tmp_path / "a.stl", result, 2, **options)
        return read(tmp_path / "a.stl").GetNumberOfPolys()

    part = exact_result(BALL)
    bone = replace(part, settings=Settings.preset("ct-bone"))
    assert triangles(part) == triangles(bone, tolerance=0) == len(surface(part, 2).triangles) > 2 * triangles(bone)


def test_arrays_give_the_same_file_as_the_result(tmp_path):
    result = exact_result(BALL, mask=np.arange(27) < 18, direction=TURNED)
    write_surface(tmp_path / "a.stl", result, 2)
    write_mesh(tmp_path / "b.stl", surface_of(result.labels == 2, result._maps.depth, result.grid))
    assert (tmp_path / "a.stl").read_bytes() == (tmp_path / "b.stl").read_bytes()


def test_a_class_with_none_round_it_keeps_its_place_below_the_voxel():
    result = exact_result(BALL)
    assert np.array_equal(surface(alone(result), 2).vertices, surface(result, 2).vertices)


def test_an_empty_class_gives_no_file_and_leaves_the_result_alone(tmp_path):
    result = exact_result(np.ones((5, 5, 5)))
    assert not len(surface(result, 2, tolerance=0.1).triangles)
    assert not write_surface(tmp_path / "surface.ply", result, 2)
    assert not write_points(tmp_path / "points.ply", result, 2)
    assert not result.warnings
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "key", "tolerance", "cause"),
    [("a.ply", 7, 0, "no class 7"), ("a.obj", 2, 0, "end in"), ("a.ply", 2, -1, "tolerance")],
)
def test_a_bad_request_is_refused_with_nothing_written(name, key, tolerance, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        write_surface(tmp_path / name, exact_result(BALL), key, tolerance=tolerance)
    assert not list(tmp_path.iterdir())


def test_cancelling_midway_leaves_no_file(monkeypatch, tmp_path):
    use_small_blocks(monkeypatch)
    with pytest.raises(Cancelled):
        write_surface(tmp_path / "a.ply", exact_result(BALL), 2, cancel=iter([False] * 6 + [True]).__next__)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_an_earlier_model_whole(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model.stl").write_text("earlier")
    monkeypatch.setattr("shutil.copyfileobj", fail)
    with pytest.raises(InputError, match="No space"):
        write_surface(path, exact_result(np.indices((4, 4, 4))[0] - 1.5), 2)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
