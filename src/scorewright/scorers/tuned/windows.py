"""Cutting a text into windows as short as the texts that the heads learned from. No word is left out."""

import re

_WHOLE_WORDS = 24
_WINDOW_WORDS = 32
_OVERLAP_WORDS = 8
# A longer run of characters counts as several words, which keeps every window within the encoder's 512 tokens.
_WORD = re.compile(r"\S{1,15}")
_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+|\n")


def of_text(text: str) -> list[str]:
    """A short text whole, and a longer one by sentences, so that polite sentences do not drown a rude one."""
    sentences = [text] if len(_WORD.findall(text)) <= _WHOLE_WORDS else _SENTENCE_END.split(text)
    return [window for sentence in sentences for window in _of_sentence(sentence)]


def _of_sentence(sentence: str) -> list[str]:
    spans = [word.span() for word in _WORD.finditer(sentence)]
    starts = range(0, max(len(spans) - _OVERLAP_WORDS, 1), _WINDOW_WORDS - _OVERLAP_WORDS) if spans else ()
    return [sentence[spans[at][0] : spans[min(at + _WINDOW_WORDS, len(spans)) - 1][1]] for at in starts]
