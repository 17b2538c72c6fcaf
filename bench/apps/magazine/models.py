"""Sections that list their articles, and articles of headings, rich text and quotations."""

from typing import Any

from django.core.paginator import Paginator
from django.db import models
from django.http import HttpRequest
from wagtail import blocks
from wagtail.fields import RichTextField, StreamField
from wagtail.models import Page

_ARTICLES_A_PAGE = 10


class Section(Page):
    introduction = RichTextField(blank=True)

    def get_context(self, request: HttpRequest) -> dict[str, Any]:
        articles = Article.objects.descendant_of(self).live().order_by("-date")
        listed = Paginator(articles, _ARTICLES_A_PAGE).get_page(request.GET.get("page"))
        return {**super().get_context(request), "articles": listed}


class Quotation(blocks.StructBlock):
    text = blocks.TextBlock()
    source = blocks.CharBlock()


class Article(Page):
    date = models.DateField()
    summary = models.TextField()
    body = StreamField(
        [
            ("heading", blocks.CharBlock()),
            ("paragraph", blocks.RichTextBlock()),
            ("quotation", Quotation()),
        ]
    )
