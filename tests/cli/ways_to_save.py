"""What editors and systems do to a text, none of which changes its meaning."""

WAYS_TO_SAVE = {
    "UTF-8 with a BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 with a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16 with a BOM": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "CR alone": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "comments and blank lines with tabs": lambda text: text.replace("\n", "\n\t\n\t# note: kind\n").encode(),
}
