"""A small crawler with no annotations. Its hottest function is not why it is slow."""

import hashlib
import multiprocessing
import time

PAGES = 30


def fetch_page(number: int) -> str:
    time.sleep(0.05)  # Stands for a slow server.
    return f"page {number}"


def crawl(pages: "multiprocessing.Queue[str]") -> None:
    for number in range(PAGES):
        pages.put(fetch_page(number))


def rebuild_index() -> None:
    digest = b""
    while True:
        digest = hashlib.sha256(digest).digest()


def main() -> None:
    pages: multiprocessing.Queue[str] = multiprocessing.Queue()
    multiprocessing.Process(target=rebuild_index, daemon=True).start()
    multiprocessing.Process(target=crawl, args=[pages]).start()
    for _ in range(PAGES):
        pages.get()
    print(f"fetched {PAGES} pages")


if __name__ == "__main__":
    main()
