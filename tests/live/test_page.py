"""The fleet page in Chromium, beside a running watch."""

import polars as pl
import pytest
from browser import PHONE, browsing
from watching import readings, running

from runout.live import FileSource, act_on_alert, alert_table
from runout.simulate.pumps import simulate_pumps
from runout.web.fleet import page_served
from runout.web.listening import Listener

pytestmark = pytest.mark.xdist_group("watch")
COMMENT = "<img src=x> & <b>hot</b>"


def test_alerts_are_counted_worked_and_live_also_while_text_is_selected(tmp_path):
    state, file, listener = tmp_path / "state.sqlite", tmp_path / "log.csv", Listener.open()
    hot = simulate_pumps(2).healthy.filter(pump="P1").select(readings().columns)[:190]
    hot = hot.with_columns(pl.col("bearing_c") + 8 * (pl.int_range(190) > 184))
    fleet = pl.concat(hot.with_columns(pump=pl.lit(f"M{k}")) for k in range(11))
    fleet[:-190].write_csv(file)
    with (
        running(state, FileSource(file)),
        page_served(listener, state),
        browsing(listener.url, width=PHONE) as (page, errors, _),
    ):
        page.get_by_text("10 of 10 machines are in alarm").wait_for()
        assert page.locator("#alerts li:visible").count() == 8
        page.get_by_text("3 not shown, 3 of them open").click()  # one is about an input
        page.locator("#alerts li").nth(10).wait_for()

        page.locator("#alerts .why").first.select_text()
        selected = page.evaluate("String(getSelection())")
        with file.open("a") as stream:
            stream.write(fleet[-190:].write_csv(include_header=False))
        act_on_alert(state, alert_table(state)["id"][0], "false alarm")  # as on another page
        page.get_by_text("11 of 11 machines are in alarm").wait_for()
        assert "0 of 1 true" in page.inner_text("#review")
        assert page.evaluate("String(getSelection())") == selected != ""

        page.get_by_role("button", name="Acknowledge").first.click()
        page.get_by_text("10 not acknowledged").wait_for()
        page.get_by_role("button", name="Details").first.click()
        assert page.locator("figure", has_text="bearing_c").locator(".band").get_attribute("d")
        page.fill("#comment", COMMENT)
        page.get_by_role("button", name="Shelve until").click()
        page.locator("#history").get_by_text(COMMENT).wait_for()
        page.get_by_role("button", name="New normal").click()
        page.get_by_text("10 of 11 machines are in alarm").wait_for()
        page.get_by_text("New normal: 0% learned").wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
        assert not errors
        page.get_by_role("button", name="Comment").click()
        page.get_by_text("Not saved. Write the comment first.").wait_for()
    assert alert_table(state).filter(judgement="new normal")["comments"][0].startswith(COMMENT)
