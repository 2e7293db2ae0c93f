"""The peers, each called as its documentation shows. They run in an environment of their own.

As a script, it is the peer of our whole command: `python peer_methods.py SCAN MASK FOLDER`.
"""

import sys
import tempfile

import numpy as np


def _image(array, spacing):
    import ants

    return ants.from_numpy(np.ascontiguousarray(array.T, np.float32), spacing=tuple(spacing)[::-1])


def n4(scan, mask, spacing, spline_mm=None, levels=4):
    """The corrected scan. N4 halves the spline spacing at each level. The defaults are ANTsPy's."""
    import ants

    options = {"spline_param": spline_mm, "convergence": {"iters": [50] * levels, "tol": 1e-7}}
    images = _image(np.maximum(scan, 1), spacing), _image(mask, spacing)
    # N4's own output is corrected inside the mask only, which would put a step on a part's surface.
    return scan / ants.n4_bias_field_correction(*images, return_bias_field=True, **options).numpy().T


def denoise(scan, mask, spacing):
    import ants

    return ants.denoise_image(_image(scan, spacing), _image(mask, spacing)).numpy().T


def atropos(scan, mask, spacing, smoothing=0.2):
    """Labels and posteriors of three classes. On BrainWeb, 2, 5 and 10 iterations all give the same."""
    import ants

    options = {"i": "Kmeans[3]", "m": f"[{smoothing},1x1x1]", "r": 0}
    found = ants.atropos(_image(scan, spacing), _image(mask, spacing), **options)
    return found["segmentation"].numpy().T, np.stack([each.numpy().T for each in found["probabilityimages"]])


def dipy_hmrf(scan, mask, spacing, smoothing=0.1, iterations=10):
    """Labels and posteriors of three classes. DIPY takes no mask, and needs a background of zeros."""
    from dipy.segment.tissue import TissueClassifierHMRF

    stripped = np.where(mask, scan, 0).astype(float)
    _, labels, posteriors = TissueClassifierHMRF(verbose=False).classify(stripped, 3, smoothing, max_iter=iterations)
    return labels, np.moveaxis(posteriors, -1, 0)


def chan_vese(scan, start="checkerboard", smoothing=1, steps=10):
    """The curvature operator alternates between calls, so only an even number of steps is repeatable."""
    from skimage.segmentation import morphological_chan_vese

    return morphological_chan_vese(scan, steps, start, smoothing)


def n4_atropos_command(scan_file, mask_file, folder):
    import ants

    tempfile.tempdir = folder  # Atropos writes its posteriors there
    scan, mask = ants.image_read(scan_file), ants.image_read(mask_file)
    corrected = ants.n4_bias_field_correction(scan, mask)
    labels = ants.atropos(corrected, mask, m="[0.2,1x1x1]")["segmentation"]
    ants.image_write(corrected, f"{folder}/corrected.nii.gz")
    ants.image_write(labels.clone("unsigned char"), f"{folder}/labels.nii.gz")


if __name__ == "__main__":
    n4_atropos_command(*sys.argv[1:])
