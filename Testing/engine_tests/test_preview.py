import io
from dataclasses import replace

import numpy as np
import pytest
from exact_results import distances, exact_result, most_voxels, on_disk
from PIL import Image
from scipy import ndimage

from HMRFLevelSetLogic import phantoms, preview_png
from HMRFLevelSetLogic.report.preview import comparison_png, field_png
from HMRFLevelSetLogic.result import Flag

CELL = 266  # a panel and the gap after it


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def painted(result):
    colors = ((1, 0, 0), (0, 1, 0))
    return replace(result, classes=tuple(replace(a, color=b) for a, b in zip(result.classes, colors, strict=True)))


def green_patches(picture):
    """Their boxes, row by row of panels. The legend's swatch is too small to count."""
    boxes = ndimage.find_objects(ndimage.label(picture[..., 1] > picture[..., 0] + 100)[0])
    boxes = [box for box in boxes if box[0].stop - box[0].start > 15]
    return sorted(boxes, key=lambda box: (box[0].start // 288, box[1].start))


def test_nine_slices_through_the_object_are_filled_each_beside_its_plain_scan():
    ball = distances((20, 60, 60), lambda z, y, x: phantoms.ball((15, 44, 14), 10)(3 * z, y, x))
    picture = pixels(preview_png(painted(exact_result(ball / 3, spacing=(3, 1, 1)))))
    boxes = green_patches(picture)
    assert [box[1].start // CELL for box in boxes] == [1, 3, 5] * 3
    sizes = np.array([[each.stop - each.start for each in box] for box in boxes])
    assert sizes[1::3] == pytest.approx(np.full((3, 2), 256 * 20 / 60), abs=5)  # round, also across thick slices
    assert (sizes[0::3] < sizes[1::3]).all() and (sizes[2::3] < sizes[1::3]).all()
    for rows, columns in boxes:
        y, x = (rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2
        assert np.ptp(picture[y, x - CELL]) == 0 and picture[y, x - CELL, 0] > 200


def test_planes_hang_upright_however_the_scan_is_stored():
    left_front_top = distances((41,) * 3, phantoms.ball((30, 9, 29), 6))
    boxes = green_patches(pixels(preview_png(painted(exact_result(left_front_top, origin=(1, 1, 1))))))
    axial, coronal, sagittal = ([(rows.stop - 32) % 288, (columns.stop - 10) % CELL] for rows, columns in boxes[1::3])
    assert max(axial[0], coronal[0], sagittal[0]) < 128  # the front and the top are up
    assert min(axial[1], coronal[1]) > 128  # the patient's left is on the right
    assert sagittal[1] < 128  # and they face left

    stored = left_front_top.transpose(2, 0, 1)[:, ::-1, ::-1]
    turned = exact_result(stored, origin=(1, 1, 1), direction=(0, 0, 1, -1, 0, 0, 0, -1, 0))
    assert green_patches(pixels(preview_png(painted(turned)))) == boxes


def test_a_wide_volume_on_disk_is_read_no_finer_than_it_is_drawn():
    result = exact_result(distances((3, 1100, 1100), phantoms.ball((1, 500, 500), 300)))
    streamed = on_disk(result)
    assert preview_png(streamed) == preview_png(result)
    assert most_voxels(streamed) <= 275**2


def test_what_no_class_covers_shows_in_both_panels_and_nan_is_black():
    result = exact_result(distances((30, 30), phantoms.ball((15, 15), 8))[None], mask=np.arange(30) > 5)
    result._scan[..., :3], result._scan[..., 3:6] = np.nan, 200
    picture = pixels(preview_png(painted(result)))
    assert len(green_patches(picture)) == 1
    assert not picture[400, [20, 798]].any()
    plain, dimmed = picture[400, [130, 908], 0]
    assert dimmed == pytest.approx(plain / 2, abs=4) and plain > 200


def test_warnings_are_named_and_many_classes_keep_their_colours():
    result = exact_result(distances((8, 8, 32), phantoms.ball((4, 4, 4), 3)))
    result._maps.labels[:] = np.arange(1, 33)
    many = tuple(replace(result.classes[0], label=n, color=(n / 32, 0, 1)) for n in range(1, 33))
    picture = pixels(preview_png(replace(result, classes=many)))
    assert {(round(255 * n / 32), 0, 255) for n in range(1, 33)} <= set(map(tuple, picture[-60:].reshape(-1, 3)))
    assert len(pixels(preview_png(replace(result, classes=many, warnings=[Flag("a", "b")])))) > len(picture)


def test_a_comparison_shows_each_labelling():
    result = painted(exact_result(distances((20,) * 3, phantoms.ball((9, 9, 9), 6))))
    picture = pixels(comparison_png(result, {"before": np.ones((20,) * 3, int), "after": result.labels}))
    assert picture[220, [610, 1020]].tolist() == [[255, 0, 0], [0, 255, 0]]


def test_the_field_is_blue_below_one_and_red_above():
    result = exact_result(distances((20,) * 3, phantoms.ball((9, 9, 9), 6)))
    field = np.broadcast_to(np.linspace(0.8, 1.2, 20), (20,) * 3)
    low, high = pixels(field_png(result, field.__getitem__))[220, [15, 405]]
    assert low[2] - low[0] > 100 and high[0] - high[2] > 100
