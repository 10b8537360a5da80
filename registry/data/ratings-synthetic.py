"""Print ratings-synthetic/ratings.tsv: made-up ratings, from a user's leniency, an item's merit and noise."""

import random

draw = random.Random(0).random  # the one method whose sequence Python promises to keep
leniency, merit = [draw() for _ in range(50)], [draw() for _ in range(80)]
pairs = sorted(((user, item) for user in range(50) for item in range(80)), key=lambda _: draw())
for time, (user, item) in enumerate(pairs[:2500]):
    stars = min(5, 1 + int(2 * (leniency[user] + merit[item] + draw())))
    print(user + 1, item + 1, stars, time, sep="\t")
