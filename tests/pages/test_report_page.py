import pytest
from playwright.sync_api import expect

from emotone.corpora import DataSource, load_data
from emotone.evaluation.evaluating import evaluate_model
from tests.evaluation.pitches import PITCHES, PitchReader, write_manifest
from tests.pages.conftest import PHONE, fits_the_screen

pytestmark = pytest.mark.slow


def test_on_a_phone_a_mistake_plays_and_the_matrix_keeps_its_row_names(page, tmp_path):
    rows = [("x" * 80, label, label) for label in PITCHES] + [("b", "sad", "angry")]
    data = load_data(DataSource(write_manifest(tmp_path / ("calls" * 12), rows)))
    evaluate_model(PitchReader(tmp_path, PITCHES), data, tmp_path / "out")
    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "out/report.html").as_uri())
    page.get_by_text("More metrics").click()
    assert fits_the_screen(page)
    name = page.locator(".matrix tbody th").first
    left = name.bounding_box()["x"]
    assert page.locator(".scroll:has(.matrix)").evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
    assert name.bounding_box()["x"] == left
    page.locator("audio").click(position={"x": 22, "y": 22})
    expect(page.locator("audio")).to_have_js_property("ended", True)
