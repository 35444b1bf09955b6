"""Telling people what happened: messages, evidence and the page that shows it."""
