"""Small, openly licensed inputs for the demo, the manual and the tests. See CREDITS.md."""

from pathlib import Path

PHOTOGRAPH = Path(__file__).with_name("coffee.jpg")
"""A cup of coffee on a wooden table: 600 by 400 pixels of 8-bit RGB."""

CREDITS = Path(__file__).with_name("CREDITS.md")
