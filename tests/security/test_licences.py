"""The licences in `pi sbom`."""

import pytest

from pi_host.packages.report.licences import as_cyclonedx, declared_in
from tests.support.packages import folder, skill
from tests.support.sbom import cyclonedx_validator

MIT, APACHE = {"license": {"id": "MIT"}}, {"license": {"id": "Apache-2.0"}}
BSD = "Classifier: License :: OSI Approved :: BSD License"


def named(*names):
    return [{"license": {"name": name}} for name in names]


def valid_licences(place):
    licences = as_cyclonedx(declared_in(place))
    component = {"type": "library", "name": "a", "licenses": licences}
    cyclonedx_validator().validate(
        {"bomFormat": "CycloneDX", "specVersion": "1.6", "components": [component]}
    )
    return licences


@pytest.mark.parametrize(
    ("about", "expected"),
    [
        ({"license": " mit "}, [MIT]),
        ({"license": "(MIT)"}, [MIT]),
        ({"license": "(MIT or Apache-2.0)"}, [{"expression": "(MIT OR Apache-2.0)"}]),
        ({"license": "Apache-2.0+"}, [{"expression": "Apache-2.0+"}]),
        ({"license": "LicenseRef-Acme"}, [{"expression": "LicenseRef-Acme"}]),
        ({"license": "SEE LICENSE IN a.txt"}, named("SEE LICENSE IN a.txt")),
        ({"license": "UNLICENSED"}, named("UNLICENSED")),
        ({"license": {"type": "MIT", "url": "https://a.example"}}, [MIT]),
        ({"licenses": [{"type": "MIT"}, "Apache-2.0", "mit", 7, {}]}, [MIT, APACHE]),
        ({"licenses": ["MIT", "ISC OR 0BSD"]}, [MIT, *named("ISC OR 0BSD")]),
        ({"license": "(" * 300 + "MIT" + ")" * 300 + " x"}, named("(" * 200)),
        ({"license": True}, []),
        ("not JSON", []),
    ],
)
def test_each_form_of_a_licence_in_package_json_gives_valid_cyclonedx(tmp_path, about, expected):
    assert valid_licences(folder(tmp_path, {"package.json": about})) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (f"License-Expression: MIT AND ISC\nLicense: other\n{BSD}", [{"expression": "MIT AND ISC"}]),
        (f"License: Apache-2.0\r\n{BSD}", [APACHE]),
        (f"License: Dual Licénse\n{BSD}", named("Dual Licénse", "BSD License")),
        (f"License: Copyright Acme\n        All rights reserved.\n{BSD}", named("BSD License")),
        ("License: Acme terms\n        All rights reserved.", named("Acme terms")),
        ("License: UNKNOWN\nClassifier: License :: OSI Approved\nClassifier: Typing :: Typed", []),
    ],
)
def test_each_form_of_a_licence_in_a_wheel_gives_valid_cyclonedx(tmp_path, fields, expected):
    assert valid_licences(folder(tmp_path, {"a-1.dist-info/METADATA": f"Name: a\n{fields}\n"})) == expected


def test_an_installed_package_has_its_licence_in_the_sbom(user, server):
    server.npm("kit", "1.0.0", skill("kit"), license="MIT")
    user.install("npm:kit")
    assert [each["licenses"] for each in user.json("sbom")["components"]] == [[MIT]]
