project:
  type: website
  resources: [method.svg]

format:
  html:
    theme: default  # this theme and MathML need no remote files
    html-math-method: mathml
    css: styles.css
    include-after-body: search.html
    toc: true
    code-overflow: scroll
    tbl-colwidths: false
    grid:  # room for lines of 100 characters
      sidebar-width: 240px
      body-width: 940px
      margin-width: 200px

filters: [once.lua, search.lua, boxes.lua]

website:
  navbar:
    search: true
    left:
      - text: Tutorial
        href: 00_problem.ipynb
      - text: Guides
        href: guides/your_data.ipynb
      - text: Reference
        href: reference/options.ipynb

metadata-files: [nbdev.yml, sidebar.yml]
