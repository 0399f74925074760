import numpy as np
import pytest
from pydantic import ValidationError
from scipy.integrate import trapezoid
from scipy.stats import norm

from modewatch.models.sensors import Encoder, Sensor

BANDED = {"levels": 2, "labels": ("low", "high"), "edges": (0.0, 1.0, 5.0), "bands": (-1, 0, 1, -1)}


def test_each_form_is_encoded_from_its_own_channel_and_missing_stays_missing():
    sensors = [
        Sensor(name="banded", channel=3, **BANDED),
        Sensor(name="plain", channel=0),
        Sensor(name="text", channel=2, levels=2, labels=("a", "b")),
        Sensor(name="heavy", channel=1, compression=2.0),
    ]
    readings = np.array([[1.5, 2, 1, 1], [-3, 0, 2, 1.1], [0, -2, -1, 0], [0, 0, 0.5, 6], [np.nan] * 4])
    one = np.arcsinh(1)
    expected = [[0, 1.5, 1, one], [1, -3, -1, 0], [-1, 0, -1, -one], [-1, 0, -1, 0], [np.nan] * 4]
    np.testing.assert_allclose(Encoder(sensors).encode(readings), expected)


def test_density_of_a_compressed_sensor_integrates_to_one_in_its_own_unit():
    sensor = Sensor(name="heavy", channel=0, compression=3.0)
    encoder, readings = Encoder([sensor]), np.linspace(-300, 3000, 200_001)[:, None]
    encoded = encoder.encode(readings)[:, 0]
    density = np.exp(norm.logpdf(encoded, 1.0, 0.8) + encoder.log_jacobian(readings))
    assert trapezoid(density, readings[:, 0]) == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(sensor.decode(encoded), readings[:, 0], atol=1e-9)
    assert encoder.log_jacobian(np.array([[np.nan]])) == 0


def test_an_absurd_reading_stays_finite_when_compressed():
    encoder = Encoder([Sensor(name="heavy", channel=0, compression=1e-20)])
    assert np.isfinite(encoder.encode(np.array([[1e308], [-1e308]]))).all()


@pytest.mark.parametrize(
    "damage",
    [
        {"bands": (0, 1)},
        {"bands": (0, 1, 2, 0)},
        {"edges": (1.0, 0.0, 5.0)},
        {"labels": ()},
        {"compression": 1},
    ],
)
def test_a_damaged_sensor_is_refused(damage):
    with pytest.raises(ValidationError):
        Sensor(name="banded", channel=0, **BANDED | damage)


def test_too_few_channels_are_refused_before_the_kernel_reads_past_them():
    with pytest.raises(ValueError, match="3 channels"):
        Encoder([Sensor(name="far", channel=2)]).encode(np.zeros((1, 2)))
