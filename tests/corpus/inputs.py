"""Inputs for a channels-first reference with a channels-last port."""

from layerparity import Input


def signals(channels):
    spec = Input(batch=(1, 3), channels=channels, time=(7, 40))
    return spec.port_order("batch", "time", "channels")


def images(channels, height=(6, 15), width=(6, 15)):
    spec = Input(batch=(1, 3), channels=channels, height=height, width=width)
    return spec.port_order("batch", "height", "width", "channels")
