project:
  type: website

format:
  html:
    theme: default  # this theme and MathML need no remote files
    html-math-method: mathml
    css: styles.css
    toc: true
    code-overflow: wrap
    tbl-colwidths: false
    grid:  # room for lines of 120 characters
      sidebar-width: 230px
      body-width: 1050px
      margin-width: 160px

filters: [once.lua]

website:
  navbar:
    search: true
  sidebar:
    style: floating

metadata-files: [nbdev.yml, sidebar.yml]
