"""What the two real sites hold, apart from them so that the harness needs neither framework."""

SECTIONS = ("news", "travel", "food", "science", "sport")
ARTICLES_A_SECTION = 20
MAGAZINE = [
    path
    for section in SECTIONS
    for path in (
        "/pages/",
        f"/pages/{section}/",
        f"/pages/{section}/?page=2",
        *(f"/pages/{section}/article-{number}/" for number in range(0, ARTICLES_A_SECTION, 3)),
    )
]

CATEGORIES = 10
PRODUCTS = 1000
SHOP = [
    path
    for category in range(1, CATEGORIES + 1)
    for path in (
        f"/categories/{category}/products",
        f"/categories/{category}/products?offset=20",
        *(f"/products/{product}" for product in range(category, PRODUCTS, PRODUCTS // 3 + 1)),
    )
]
