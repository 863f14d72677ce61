import operator

import kornia
import pytest
import torch

CALLS = {
    "color.rgb_to_hsv": (), "color.rgb_to_lab": (), "color.rgb_to_yuv": (), "color.rgb_to_grayscale": (),
    "filters.gaussian_blur2d": ((5, 5), (1.5, 1.5)), "filters.median_blur": ((3, 3),), "filters.sobel": (),
    "filters.laplacian": (3,), "filters.box_blur": ((3, 3),), "filters.unsharp_mask": ((3, 3), (1.0, 1.0)),
    "enhance.adjust_hue": (0.3,), "enhance.equalize": (), "enhance.sharpness": (0.5,), "enhance.normalize": (0.5, 0.2),
    "geometry.resize": ((48, 48),), "geometry.rotate": (torch.tensor([30.0, 10.0]),), "geometry.pyrdown": (),
    "geometry.warp_perspective": (torch.eye(3).repeat(2, 1, 1), (64, 64)), "geometry.center_crop": ((32, 32),),
    "morphology.dilation": (torch.ones(3, 3),), "feature.harris_response": (),
}  # fmt: skip
AUGMENTATIONS = {"ColorJiggle": (0.1, 0.1, 0.1, 0.1), "RandomAffine": (20,), "RandomHorizontalFlip": ()}


@pytest.mark.parametrize("name", CALLS)
def test_function(gpuperf, name):
    gpuperf(lambda x: operator.attrgetter(name)(kornia)(x, *CALLS[name]), torch.rand(2, 3, 64, 64))


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_augmentation(gpuperf, name):
    gpuperf(getattr(kornia.augmentation, name)(*AUGMENTATIONS[name], p=1.0), torch.rand(2, 3, 64, 64))
