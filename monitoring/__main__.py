from monitoring.files import OUTPUT_DIRECTORY, generate_files

for path, text in generate_files().items():
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    print(path.relative_to(OUTPUT_DIRECTORY.parents[2]))
