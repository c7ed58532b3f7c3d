import pytest

from dashboard.services.common.errors import BadInput
from dashboard.services.common.names import check_image

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    "image",
    [
        *("web", "shop/web:2", "localhost:5000/a__b/c--d.e:V1_2-rc.3", "[::1]:5000/web"),
        *(f"Registry.example.com/web@{DIGEST}", f"web:2@{DIGEST}"),
    ],
)
def test_an_image_that_a_runtime_can_pull_is_taken(image):
    assert check_image(image, "app") is None


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        ("shop/web:", "its tag or digest is missing"),
        ("https://reg/web:2", "leave out https://"),
        *((image, "write REGISTRY/name:TAG") for image in ("shop/Web:2", "shop//web", "web/")),
        *((image, "write REGISTRY") for image in ("web:2:3", "web@sha256:abc", "web:-2", "a b")),
    ],
)
def test_any_other_is_refused_with_its_cause(image, cause):
    with pytest.raises(BadInput, match=cause):
        check_image(image, "app")
