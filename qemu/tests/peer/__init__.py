# SPDX-License-Identifier: GPL-2.0
"""A second implementation of Documentation/protocol.md, on user-space verbs.

It shares no code with the module, so the two agree only where the document is right.
"""
