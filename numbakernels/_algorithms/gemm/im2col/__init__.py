"""Convolution by blocked im2col."""
