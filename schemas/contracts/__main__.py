"""Writes the contracts beside this file."""

from pathlib import Path

from schemas.contracts.documents import contract_texts


def main() -> None:
    for name, text in contract_texts().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
        print(f"wrote {name}")


if __name__ == "__main__":
    main()
