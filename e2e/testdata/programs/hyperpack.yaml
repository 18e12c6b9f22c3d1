suffix: programs.1
programs:
  - {name: kube-scheduler, dir: scheduler}
  - {name: hello, dir: hello, image: true, set: {main.version: v1.2.3 of the test}}
  - {name: alone, dir: alone, separate: true, image: true}
args:
  kube-scheduler: [--stamp=placed-by-the-plugin]
