# Add this to .gitlab-ci.yml.
lab-part:
  image: python:3.12
  parallel: 2
  variables:
    LAB_BACKEND: process
    LAB_HOME: $CI_PROJECT_DIR/.lab
  cache:
    key: lab-mongodb-8.0
    paths: [.lab/servers]
  script:
    - pip install -r requirements.txt tools/contention_lab-*.whl
    # The merge gives the verdict, and fails if a part is missing.
    - lab api --part "$CI_NODE_INDEX/$CI_NODE_TOTAL" --results "parts/$CI_NODE_INDEX" || true
  artifacts:
    paths: [parts]

lab:
  image: python:3.12
  needs: [lab-part]
  script:
    - pip install tools/contention_lab-*.whl
    - lab merge parts --junit lab.xml
  artifacts:
    when: always
    reports:
      junit: lab.xml
