import unittest

import fast


class Shout(unittest.TestCase):
    def test_gives_capitals(self):
        self.assertEqual(fast.shout("hello"), "HELLO")
