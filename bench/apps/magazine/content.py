"""Makes the tables and the pages, when it is run."""

from datetime import date, timedelta

from django.core.management import call_command

from ..site_maps import ARTICLES_A_SECTION, SECTIONS
from . import entry  # noqa: F401

_SENTENCE = "The river rose by <b>two metres</b> in the night, and the gates were opened at dawn. "


def main() -> None:
    from wagtail.models import Collection, Locale, Page, Site

    from .models import Article, Section

    call_command("migrate", run_syncdb=True, verbosity=0)
    Locale.objects.create(language_code="en")
    Collection.add_root(name="Root")
    home = Page.add_root(title="Root", slug="root").add_child(instance=Section(title="Magazine"))
    Site.objects.create(hostname="127.0.0.1", root_page=home, is_default_site=True)
    for name in SECTIONS:
        section = Section(title=name, introduction=f"<p>{_SENTENCE}</p>", show_in_menus=True)
        home.add_child(instance=section)
        link = f'<a linktype="page" id="{section.pk}">More</a>'
        part = [
            ("heading", "What happened"),
            ("paragraph", f"<p>{8 * _SENTENCE}</p>"),
            ("quotation", {"text": "It held.", "source": "The log"}),
        ]
        for number in range(ARTICLES_A_SECTION):
            article = Article(
                title=f"Article {number}",
                date=date(2024, 1, 1) + timedelta(number),
                summary=2 * _SENTENCE,
                body=[*4 * part, ("paragraph", f"<p>{link}</p>")],
            )
            section.add_child(instance=article)


if __name__ == "__main__":
    main()
