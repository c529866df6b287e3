"""SVG, PNG, PDF and DOT."""

import subprocess
import sys
from xml.etree import ElementTree

import graphviz
import numpy as np
import pygraphviz
import pytest
from matplotlib.image import imread

import graphnn as gn
from graphnn.show.drawing import rendering
from tests.show.drawing.pictures import HOSTILE_NAMES, SVG, gallery, words

on_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="Only Linux finds its fonts through fontconfig."
)


def hostile():
    return gn.draw([np.sin(gn.Input(name)) for name in HOSTILE_NAMES], legend=False)


@pytest.fixture
def no_fonts(tmp_path, monkeypatch):
    (tmp_path / "none.conf").write_text("<fontconfig></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "none.conf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_every_format_is_written_quietly_with_no_graphviz_program(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing = gallery()["xor"]()
    starts = {"svg": b"<svg", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph", "html": b"<!doctype"}
    for extension, start in starts.items():
        assert drawing.save(tmp_path / f"xor.{extension}").read_bytes().startswith(start)
    assert capfd.readouterr() == ("", "")
    height, width, _ = imread(tmp_path / "xor.PNG", "png").shape
    assert (width, height) == pytest.approx((2 * drawing.canvas.width, 2 * drawing.canvas.height), abs=2)
    assert isinstance(drawing.digraph, graphviz.Digraph) and drawing._repr_svg_() == drawing.svg


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        gallery()["xor"]().save(tmp_path / "xor.jpg")
    assert not list(tmp_path.iterdir())


def test_another_process_draws_the_same():
    script = """if True:
        import graphnn as gn
        drawing = gn.draw(gn.Network([2, 3, 2], seed=0), {"a": [1, 2], "z": [0, 1]})
        print(ascii(drawing.svg + drawing.digraph.source))
    """
    first, second = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True) for _ in "12"
    )
    assert first.stdout == second.stdout and b"<svg" in first.stdout and not first.stderr


def test_names_stay_as_typed():
    def texts(svg):
        return {element.text.strip() for element in ElementTree.fromstring(svg).iter(f"{SVG}text")}

    assert set(HOSTILE_NAMES) <= set(words(hostile()))
    from_dot = pygraphviz.AGraph(string=hostile().digraph.source).draw(format="svg", prog="dot")
    assert set(HOSTILE_NAMES) <= texts(from_dot)
    # Graphviz makes PNG and PDF from the same operations as this SVG, which can be read back.
    assert set(HOSTILE_NAMES) <= texts(rendering.render(hostile().canvas, "svg", 72))


@on_linux
def test_text_is_the_same_on_a_machine_with_no_fonts(tmp_path, request):
    drawing = gallery()["newton"]()
    usual = imread(drawing.save(tmp_path / "usual.png"))
    request.getfixturevalue("no_fonts")
    bare = imread(drawing.save(tmp_path / "bare.png"))
    assert np.mean(abs(usual - bare) > 0.6) < 1e-3


@on_linux
def test_no_font_at_all_is_warned_of(tmp_path, no_fonts, monkeypatch):
    monkeypatch.setattr(rendering, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="no font") as warned:
        gallery()["newton"]().save(tmp_path / "boxes.png")
    assert warned[0].filename == __file__


def test_the_gallery_script_runs(tmp_path, monkeypatch):
    monkeypatch.setitem(gallery()["main"].__globals__, "DIAGRAMS", {"xor": gallery()["xor"]})
    gallery()["main"](tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"xor.svg", "logistic.png", "error.png"}
