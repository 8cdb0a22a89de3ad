name: napari-ubn-spots
display_name: UBN spots
categories: [Segmentation, Measurement]
contributions:
  commands:
    - id: napari-ubn-spots.detect
      title: Detect spots
      python_name: napari_ubn_spots.widgets.detect.widget:DetectWidget
    - id: napari-ubn-spots.analyse
      title: Analyse spots
      python_name: napari_ubn_spots.widgets.analyse.widget:AnalyseWidget
    - id: napari-ubn-spots.tracks
      title: Track spots
      python_name: napari_ubn_spots.widgets.analyse.tracks:TracksWidget
    - id: napari-ubn-spots.outliers
      title: Outlier regression
      python_name: napari_ubn_spots.widgets.outliers:OutlierWidget
    - id: napari-ubn-spots.read
      title: Open a saved result
      python_name: napari_ubn_spots.widgets.detect.contributions:get_reader
    - id: napari-ubn-spots.write
      title: Save a result
      python_name: napari_ubn_spots.widgets.detect.contributions:write_result
    - id: napari-ubn-spots.sample.nuclei
      title: Nuclei sample
      python_name: napari_ubn_spots.samples:nuclei
    - id: napari-ubn-spots.sample.puncta
      title: Puncta in cells sample
      python_name: napari_ubn_spots.samples:puncta
    - id: napari-ubn-spots.sample.foci
      title: Foci in nuclei sample
      python_name: napari_ubn_spots.samples:foci
    - id: napari-ubn-spots.sample.two_colours
      title: Two colours sample
      python_name: napari_ubn_spots.samples:two_colours
    - id: napari-ubn-spots.sample.vesicles
      title: Moving vesicles sample
      python_name: napari_ubn_spots.samples:vesicles
    - id: napari-ubn-spots.sample.volume
      title: 3D sample
      python_name: napari_ubn_spots.samples:volume
    - id: napari-ubn-spots.sample.square
      title: Square sample
      python_name: napari_ubn_spots.samples:square
    - id: napari-ubn-spots.sample.shapes
      title: Shapes sample
      python_name: napari_ubn_spots.samples:shapes
    - id: napari-ubn-spots.sample.points
      title: Points with outliers sample
      python_name: napari_ubn_spots.outliers.sample:article_points
  widgets:
    - command: napari-ubn-spots.detect
      display_name: Detect spots
    - command: napari-ubn-spots.analyse
      display_name: Analyse spots
    - command: napari-ubn-spots.tracks
      display_name: Track spots
    - command: napari-ubn-spots.outliers
      display_name: Outlier regression
  readers:
    - command: napari-ubn-spots.read
      filename_patterns: ["*.ubnspots", "zarr.json"]
      accepts_directories: false
  writers:
    - command: napari-ubn-spots.write
      display_name: spots with their review
      layer_types: ["image*", "labels*", "points*", "shapes*", "tracks*", "vectors*"]
      filename_extensions: [".ubnspots"]
  menus:
    napari/layers/segment:
      - command: napari-ubn-spots.detect
    napari/layers/measure:
      - command: napari-ubn-spots.analyse
      - command: napari-ubn-spots.tracks
      - command: napari-ubn-spots.outliers
  sample_data:
    - key: nuclei
      display_name: Nuclei
      command: napari-ubn-spots.sample.nuclei
    - key: puncta
      display_name: Puncta in cells
      command: napari-ubn-spots.sample.puncta
    - key: foci
      display_name: Foci in nuclei
      command: napari-ubn-spots.sample.foci
    - key: two_colours
      display_name: Two colours of RNA
      command: napari-ubn-spots.sample.two_colours
    - key: vesicles
      display_name: Moving vesicles
      command: napari-ubn-spots.sample.vesicles
    - key: volume
      display_name: Blobs in 3D
      command: napari-ubn-spots.sample.volume
    - key: square
      display_name: Square (the article's first scene)
      command: napari-ubn-spots.sample.square
    - key: shapes
      display_name: Shapes (the article's second scene)
      command: napari-ubn-spots.sample.shapes
    - key: points
      display_name: Points with outliers (the article's data)
      command: napari-ubn-spots.sample.points
