"""The colours of the plots."""

from colorsys import hls_to_rgb

POINTS, LINE, GUIDE, PALE = "#4a5a6a", "#d1495b", "#999999", "#cfcfcf"
LIGHT_POINTS = "#aab4be"  # For points that estimates must stand out from.

# More lines than this cannot be told apart.
MOST_COLOURS = 40


def colours(count: int) -> list[str]:
    """A different colour for each line. Beyond ten, the hues go round the wheel and neighbours differ in lightness."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    if count <= 10:
        return [LINE] if count == 1 else [to_hex(colormaps["tab10"](i)) for i in range(count)]
    return [to_hex(hls_to_rgb(i / count, (0.45, 0.27, 0.65)[i % 3], 0.75)) for i in range(count)]
