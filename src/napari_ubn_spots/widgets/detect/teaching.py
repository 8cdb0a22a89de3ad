"""Teach: questions on the keys of review, whose answers change every spot."""

from pathlib import Path
from typing import Any

from napari.layers import Layer
from qtpy.QtWidgets import QWidget

from ...result import UNDECIDED
from ...review.folder import results_in_folder
from ...review.pictures import display_range
from ...review.session import Review
from ...review.teacher import Teacher
from ...scoring.lesson import stale_note
from ...settings import Lesson
from ..common import dialogs
from ..common.controls import button, choice, row, stack
from ..common.form import SettingsForm
from ..common.running import Note, RunBar
from .browser import Browser
from .contributions import layers_of
from .controller import ReviewController
from .focus import Focus
from .layer_sync import ResultLayers
from .layers import Link

_THIS, _ALL = "this image", "all open images"


class TeachPanel(QWidget):
    def __init__(
        self, controller: ReviewController, browser: Browser, form: SettingsForm[Any], run_bar: RunBar
    ) -> None:
        super().__init__()
        self._controller, self._browser, self._form, self._run_bar = controller, browser, form, run_bar
        self._viewer, self._results = controller.viewer, controller.results
        self._focus = Focus(self._viewer)
        self.teacher: Teacher | None = None
        self._links: list[Link] = []
        self._revisions: list[int] = []
        self._history: list[int] = []  # which result each answer concerned
        self._asked: set[tuple[int, int]] = set()
        self._skipped: list[tuple[int, int]] = []
        self._question: tuple[int, int] | None = None
        self._from_folder: list[Any] | None = None  # the layers that show one of a folder's results
        self.teach_button = button(
            "Teach", "Answer a few questions, and all spots follow your standard.", self._guarded_toggle
        )
        self.teach_button.setCheckable(True)
        self.scope = choice(lambda: [(_THIS, _THIS), (_ALL, _ALL)], tooltip="Where the questions come from.")
        self.forget_button = run_bar.button("Forget", "Drop the lesson and its answers.", self.forget)
        self.folder_button = run_bar.button(
            "Teach on a folder…",
            "Answer questions from the results of `ubn-spots detect`.",
            self._choose_folder,
        )
        self.note = Note()
        stack(self, row(self.teach_button, self.scope, self.forget_button), self.note)
        controller.changed.connect(self.take_answers)
        controller.switched.connect(self._on_switched)
        form.changed.connect(self._on_setting_changed)

    @property
    def is_on(self) -> bool:
        return self._browser.teaching is self

    def start(self, links: list[Link]) -> None:
        self._form["kind"].value = links[0].result.settings.kind
        if links != self._links or not all(self._is_taught(link.result.settings.lesson) for link in links):
            self.teacher, self._links = Teacher([link.review for link in links]), links
            self._history, self._asked = [], set()
        self._browser.teaching, self._skipped = self, []
        self._learn()
        self.ask()

    def stop(self) -> None:
        self._browser.teaching = self._question = None
        self._focus.restore()
        if self._controller.current is not None:
            self._browser.describe()
        self.refresh()

    def ask(self, skip: bool = False) -> None:
        """Go to the next question. With `skip`, the present one is not asked again."""
        if skip and self._question is not None:
            self._skipped.append(self._question)
        self._question = self.teacher.ask(self._skipped) if self.teacher else None
        if self._question is None:
            self.stop()
            self._browser.choose(None)
            self._run_bar.say("No candidate is left to ask about.")
        else:
            self._asked.add(self._question)
            self._go_to(*self._question)

    def take_answers(self) -> None:
        """Learn from whatever the user has decided or edited in the current result since the last time."""
        shown = self._controller.current
        if self.is_on and shown is not None and shown.link in self._links:
            index = self._links.index(shown.link)
            if steps := shown.link.review.revision - self._revisions[index]:
                self._history += [index] * steps
                self._learn()
        self.refresh()

    def undo(self) -> None:
        """Take back the last answer, in whichever image it was given."""
        index = self._history.pop() if self._history else self._links.index(self._controller.shown.link)
        with self._bring(index).changing() as review:
            label = review.undo()
            self._learn()
        if label is not None and len(review.row(label)):
            self._question = index, label
            self._go_to(index, label)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def forget(self) -> None:
        self.stop()
        taught = self._controller.current is None or self._controller.shown.link in self._links
        for index, link in enumerate(self._links if taught else ()):
            table = link.result.candidate_table
            asked = table["label"].isin([label for at, label in self._asked if at == index])
            if labels := table["label"][asked & ~table["manual"] & (table["decision"] != UNDECIDED)].tolist():
                link.review.decide(labels, UNDECIDED)
        self._apply(None, self._links if taught else [self._controller.shown.link])
        self.teacher, self._links = None, []
        self._form.changed.emit("lesson")

    def refresh(self) -> None:
        lesson, shown = self._form.value("lesson"), self._controller.current
        self.setVisible(shown is not None or lesson is not None)
        self.teach_button.setEnabled(shown is not None)
        self.teach_button.setChecked(self.is_on)
        self.teach_button.setText("Stop teaching" if self.is_on else "Teach")
        self.scope.native.setVisible(not self.is_on and len(self._of_this_kind()) > 1)
        self.forget_button.setVisible(lesson is not None)
        answers = 0 if lesson is None else lesson.answers
        counted = f"{answers} answer{'s' * (answers != 1)}"
        if not self.is_on:
            self.note.say(f"A lesson of {counted} applies. {stale_note(lesson)}".strip() if lesson else "")
        elif self.teacher is not None and self.teacher.is_settled:
            self.note.say(f"{counted}. More would change little.")
        else:
            self.note.say(f"{counted}. Is this one whole, real spot?")

    def _of_this_kind(self) -> list[Link]:
        current = self._controller.current
        return [
            shown.link
            for shown in (self._results.all if current else ())
            if shown is current
            or (shown.link.image_layer is not None and shown.result.settings.kind == self._form["kind"].value)
        ]

    def _guarded_toggle(self) -> None:
        self._run_bar.attempt(self.stop if self.is_on else self._start_here)
        self.refresh()

    def _start_here(self) -> None:
        self._run_bar.require_idle()
        shown = self._controller.shown
        shown.pull()
        if self._from_folder is not None and shown.link in self._links:
            self.start(self._links)
        else:
            self._from_folder = None
            self.start(self._of_this_kind() if self.scope.value == _ALL else [shown.link])

    def _choose_folder(self) -> None:
        self._run_bar.require_idle()
        if (folder := dialogs.folder_to_open(self)) is not None:
            self._open_folder(folder)

    def _open_folder(self, folder: Path) -> None:
        wanted = self._form.settings("kind", "channel")

        def done(results: list[Any]) -> None:
            self.stop()
            self._from_folder = []
            self.start([Link(Review(result)) for result in results])

        self._run_bar.start(lambda progress: results_in_folder(folder, wanted, progress), done)

    def _bring(self, index: int) -> ResultLayers:
        """Make a result the current one. One from a folder takes the place of the last in the viewer."""
        link, teaching = self._links[index], self._browser.teaching
        self._browser.teaching = None  # these switches are not the user's
        try:
            if self._results.of_link(link) is None and self._from_folder is not None:
                self._open_in_place(link)
            if (shown := self._results.of_link(link)) is not None:
                self._viewer.layers.selection.active = shown.main_layer
                self._controller.switch_to(shown)
        finally:
            self._browser.teaching = teaching
        if shown is None:
            self.stop()
            raise ValueError(f"The result of {link.result.name} was closed, so teaching has stopped.")
        return shown

    def _open_in_place(self, link: Link) -> None:
        layers = self._viewer.layers
        with layers.batched_update():
            for layer in self._from_folder or ():
                if layer in layers:
                    layers.remove(layer)
        link.owners.clear()
        seen = [one for one in layers_of(link) if one[1].get("visible", True)]  # each takes napari a while
        self._from_folder = [self._viewer.add_layer(Layer.create(*one)) for one in seen]

    def _go_to(self, index: int, label: int) -> None:
        shown = self._bring(index)
        others = [other for other in self._results.all if other.link in self._links]
        self._focus.show(shown, others, display_range(shown.result, shown.link.review.row(label)))
        self._browser.visit(label)
        self.refresh()

    def _learn(self) -> None:
        self._revisions = [link.review.revision for link in self._links]
        if self.teacher is not None:
            self.teacher.learn()
            self._apply(self.teacher.lesson, self._links)

    def _apply(self, lesson: Lesson | None, links: list[Link]) -> None:
        self._form.show(lesson=lesson)
        for link in links:
            if (shown := self._results.of_link(link)) is None:
                link.review.select(lesson=lesson)
            else:
                with shown.changing() as review:
                    review.select(lesson=lesson)
        self.refresh()

    def _is_taught(self, lesson: Lesson | None) -> bool:
        return self.teacher is not None and lesson == self.teacher.lesson

    def _on_setting_changed(self, name: str) -> None:
        """Another kind of spot, or a settings file, has brought its own lesson."""
        if self.is_on and (name == "kind" or not self._is_taught(self._form.value("lesson"))):
            self.stop()

    def _on_switched(self) -> None:
        shown = self._controller.current
        if self.is_on and (shown is None or shown.link not in self._links):
            self.stop()
