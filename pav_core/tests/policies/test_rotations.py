"""Each convention against numbers worked out by hand, or against SciPy's own."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pav_core.policies.rotations import Convention

COS, SIN = np.cos(np.radians(15)), np.sin(np.radians(15))
TILT = np.array([[1, 0, 0], [0, COS, -SIN], [0, SIN, COS]])
"""15 degrees about x."""
NEAR_HOME = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.2, (50, 3))) * Rotation.from_rotvec(
    [np.pi, 0, 0]
)


def convention(form, euler_axes="fixed", matrix_part="columns", sign="x_positive"):
    return Convention(form, euler_axes, matrix_part, sign)


@pytest.mark.parametrize(
    ("part", "numbers"), [("rows", [1, 0, 0, 0, COS, -SIN]), ("columns", [1, 0, 0, 0, COS, SIN])]
)
def test_six_numbers_are_rows_or_columns(part, numbers):
    six = convention("rotation_6d", matrix_part=part)
    assert six.write(TILT) == pytest.approx(numbers)
    assert six.read(np.array([numbers]))[0] == pytest.approx(TILT)


@pytest.mark.parametrize(
    ("form", "axes", "x_goes_to"),
    [
        ("euler_xyz", "fixed", [0, 1, 0]),
        ("euler_xyz", "moving", [0, 0, 1]),
        ("euler_zyx", "moving", [0, 1, 0]),
    ],
)
def test_euler_angles_turn_about_fixed_or_moving_axes(form, axes, x_goes_to):
    matrix = convention(form, axes).read(np.array([[np.pi / 2, 0, np.pi / 2]]))[0]
    assert matrix[:, 0] == pytest.approx(x_goes_to)


def test_each_sign_gives_its_librarys_numbers_for_a_hand_that_points_down():
    def written(form, sign):
        return np.array([convention(form, sign=sign).write(matrix) for matrix in NEAR_HOME.as_matrix()])

    assert written("axis_angle", "w_positive") == pytest.approx(NEAR_HOME.as_rotvec())
    assert (
        written("axis_angle", "w_positive")[:, 0].min()
        < -2
        < 2
        < written("axis_angle", "x_positive")[:, 0].min()
    )
    theirs = Rotation.from_matrix(NEAR_HOME.as_matrix()).as_quat()
    assert written("quaternion_xyzw", "largest_positive") == pytest.approx(theirs)
    assert written("quaternion_wxyz", "w_positive")[:, 0] == pytest.approx(np.abs(theirs[:, 3]))


@pytest.mark.parametrize("form", ["axis_angle", "euler_xyz", "euler_zyx", "quaternion_wxyz", "rotation_6d"])
@pytest.mark.parametrize("others", [("fixed", "columns", "x_positive"), ("moving", "rows", "w_positive")])
def test_what_is_written_reads_back(form, others):
    one = Convention(form, *others)
    matrices = Rotation.from_quat(np.random.default_rng(1).normal(size=(20, 4))).as_matrix()
    assert one.read(np.array([one.write(matrix) for matrix in matrices])) == pytest.approx(matrices)
