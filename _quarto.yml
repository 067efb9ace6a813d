project:
  type: website

format:
  html:
    theme: default  # this theme and MathML need no remote files
    html-math-method: mathml
    css: styles.css
    toc: true

website:
  navbar:
    search: true
  sidebar:
    style: floating

metadata-files: [nbdev.yml, sidebar.yml]
