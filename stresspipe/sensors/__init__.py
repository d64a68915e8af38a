"""Sensors: conversion of raw sensor tables to typed streams, from which step 2 extracts features.

- `base`: the `Sensor` base class. A new sensor subclasses it.
- `streams`: the three stream types that a sensor returns, and the time units.
- `generic`: the sensors that are configured by their columns alone.
- `phone`, `location`: smartphone logs and GPS.
- `eda`, `ppg`, `signal`: electrodermal activity, cardiac signals, and the signal processing that they share.
- `sleep`, `local_time`: sleep periods from spans, and time zone and weekday arithmetic.
"""
