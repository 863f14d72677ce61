"""The card that is not there: torch's real CUDA code runs on a stand-in for NVIDIA's libraries, and nothing computes.

``library``, ``build``, ``stubs`` and ``cards`` import no torch, since the stand-in has to be loaded before it.
"""
