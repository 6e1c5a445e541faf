"""`mindspore.mint`, which has torch's names and meanings, as tables over torch."""
