"""Versions in a narrow place, where an image's tag matters and its registry does not."""

import re

from django import template
from django.utils.html import format_html

from dashboard.engine.versions import image_name
from dashboard.services.releases import releases

register = template.Library()
register.filter("new_images", releases.new_images)


@register.filter
def full_stop(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?")) else f"{sentence}."


@register.filter
def short_image(image: str, obvious: str = "") -> str:
    """Its name, unless that is the obvious one, and its tag. The title has all of it.

    A digest or a commit hash is cut to 12 digits.
    """
    name = image_name(image)
    tag = re.sub(r"([0-9a-f]{12})[0-9a-f]{28,}", r"\1…", image.rpartition("/")[2][len(name) :])
    if name == obvious and tag:
        return format_html('<code title="{}">{}</code>', image, tag[1:])
    markup = '<code title="{}"><span class="muted">{}</span><wbr>{}</code>'
    return format_html(markup, image, name, tag)
